//go:build !amd64

package hyperloglog

func raiseAll(words *[registers / 8]uint64, packed *[denseSize]byte) { raiseAllPortable(words, packed) }

func packAll(packed *[denseSize]byte, words *[registers / 8]uint64) { packAllPortable(packed, words) }

func countRanks(words *[registers / 8]uint64) histogram { return countRanksPortable(words) }
