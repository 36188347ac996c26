package id

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrInvalid means that a text is not the public form of an ID under this key.
var ErrInvalid = errors.New("id: not a valid public ID")

var publicText = base64.RawURLEncoding.Strict()

// Public turns IDs into 22 URL-safe characters that show neither their order nor
// how many there are, and back. The form is one AES block that holds the ID and 64
// zero bits, so a guess is valid once in 2^64 tries.
type Public struct {
	block cipher.Block
}

// NewPublic takes a secret of at least 16 random bytes. The name, such as "order",
// keeps one kind of ID from passing as another.
func NewPublic(secret []byte, name string) (*Public, error) {
	if len(secret) < 16 {
		return nil, fmt.Errorf("id: the secret has %d bytes, and needs at least 16", len(secret))
	}
	key, err := hkdf.Key(sha256.New, secret, nil, name, 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return &Public{block}, nil
}

// Encode returns the public form of an ID.
func (p *Public) Encode(id int64) string {
	var b [aes.BlockSize]byte
	binary.BigEndian.PutUint64(b[:], uint64(id))
	p.block.Encrypt(b[:], b[:])
	return publicText.EncodeToString(b[:])
}

// Decode returns the ID that Encode made the text from, or ErrInvalid.
func (p *Public) Decode(text string) (int64, error) {
	if len(text) != publicText.EncodedLen(aes.BlockSize) {
		return 0, ErrInvalid
	}
	b, err := publicText.DecodeString(text)
	if err != nil || len(b) != aes.BlockSize {
		return 0, ErrInvalid
	}
	p.block.Decrypt(b, b)
	if binary.BigEndian.Uint64(b[8:]) != 0 {
		return 0, ErrInvalid
	}
	return int64(binary.BigEndian.Uint64(b)), nil
}
