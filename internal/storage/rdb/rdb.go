// Package rdb reads and writes Redis's snapshot format, as files and as DUMP
// payloads. It knows nothing of how values are kept in memory.
//
// It reads versions 1 to 14 of Redis and version 80 of Valkey, in every encoding,
// and presents each value as plain elements. It writes version 11 unless a value
// needs a later one. No input makes it panic, or reserve memory for a length that
// the input cannot fill.
package rdb

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Versions of the format.
const (
	// BaseVersion is loaded by Redis from 7.2 on and by every Valkey.
	BaseVersion = 11
	// FieldExpiryVersion (Redis 7.4) added expiration times on hash fields.
	FieldExpiryVersion = 12
	// MaxVersion (Redis 8.8) has idempotent producers and released entries in streams.
	MaxVersion = 14

	valkeyVersion   = 80
	checksumVersion = 5 // older files end without a checksum
)

// HeaderSize is the size of the magic word and version that begin a file.
const HeaderSize = 9

// Type is the type of a value, whatever its encoding.
type Type byte

// The types.
const (
	String Type = iota + 1
	List
	Set
	SortedSet
	Hash
	Stream
	// Module is the type of every value that a Redis module defines. Record.ModuleID says which.
	Module
)

// The byte before a key, which gives the encoding of its value.
const (
	encString              = 0
	encList                = 1
	encSet                 = 2
	encZSetText            = 3
	encHash                = 4
	encZSet                = 5
	encModuleOld           = 6
	encModule              = 7
	encHashZipmap          = 9
	encListZiplist         = 10
	encSetIntset           = 11
	encZSetZiplist         = 12
	encHashZiplist         = 13
	encQuicklist           = 14
	encStream1             = 15
	encHashListpack        = 16
	encZSetListpack        = 17
	encQuicklist2          = 18
	encStream2             = 19
	encSetListpack         = 20
	encStream3             = 21
	encHashExpiryEarly     = 22 // Redis 7.4's release candidates; Valkey gave the number another meaning
	encListpackExpiryEarly = 23
	encHashExpiry          = 24
	encListpackExpiry      = 25
	encStream4             = 26
	encStream5             = 27
	encArray               = 28
)

var typeOf = [256]Type{
	encString: String, encModule: Module,
	encList: List, encListZiplist: List, encQuicklist: List, encQuicklist2: List,
	encSet: Set, encSetIntset: Set, encSetListpack: Set,
	encZSetText: SortedSet, encZSet: SortedSet, encZSetZiplist: SortedSet, encZSetListpack: SortedSet,
	encHash: Hash, encHashZipmap: Hash, encHashZiplist: Hash, encHashListpack: Hash,
	encHashExpiryEarly: Hash, encListpackExpiryEarly: Hash, encHashExpiry: Hash, encListpackExpiry: Hash,
	encStream1: Stream, encStream2: Stream, encStream3: Stream, encStream4: Stream, encStream5: Stream,
}

// The bytes that introduce something other than a key.
const (
	opKeyMeta       = 243 // in Valkey, a slot import in progress
	opSlotInfo      = 244
	opFunction      = 245
	opFunctionEarly = 246
	opModuleAux     = 247
	opIdle          = 248
	opFreq          = 249
	opAux           = 250
	opResize        = 251
	opExpireMillis  = 252
	opExpireSeconds = 253
	opSelect        = 254
	opEOF           = 255
)

// The first byte of a length or a string, where its top bits do not suffice.
const (
	len14    = 0x40
	len32    = 0x80
	len64    = 0x81
	strInt8  = 0xc0
	strInt16 = 0xc1
	strInt32 = 0xc2
	strLZF   = 0xc3
)

var (
	le = binary.LittleEndian
	be = binary.BigEndian
)

// Causes that an Error may wrap.
var (
	ErrTruncated   = errors.New("the data ends too early")
	ErrChecksum    = errors.New("wrong checksum")
	ErrUnsupported = errors.New("not supported by Redstart")
)

// Error says where and why data cannot be read. A failure of the input itself is
// passed on as it is.
type Error struct {
	Offset int64
	Key    []byte // the key being read, if any
	Cause  error
}

func (e *Error) Error() string {
	if e.Key != nil {
		return fmt.Sprintf("key %.200q at offset %d: %v", e.Key, e.Offset, e.Cause)
	}
	return fmt.Sprintf("at offset %d: %v", e.Offset, e.Cause)
}

func (e *Error) Unwrap() error { return e.Cause }
