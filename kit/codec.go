package kit

import "encoding/json"

// A Codec turns values into bytes and back.
type Codec[T any] interface {
	Encode(value T) ([]byte, error)
	Decode(data []byte) (T, error)
}

// JSON is the Codec of encoding/json, and the default wherever one is needed.
type JSON[T any] struct{}

// Encode implements Codec.
func (JSON[T]) Encode(value T) ([]byte, error) { return json.Marshal(value) }

// Decode implements Codec.
func (JSON[T]) Decode(data []byte) (value T, err error) {
	err = json.Unmarshal(data, &value)
	return value, err
}

// Raw is the Codec that stores strings or bytes as they are.
type Raw[T ~string | ~[]byte] struct{}

// Encode implements Codec.
func (Raw[T]) Encode(value T) ([]byte, error) { return []byte(value), nil }

// Decode implements Codec.
func (Raw[T]) Decode(data []byte) (T, error) { return T(data), nil }
