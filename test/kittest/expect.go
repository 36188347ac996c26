package kittest

import (
	"errors"
	"reflect"
	"testing"
)

// Equal fails the test unless the values are deeply equal.
func Equal[T any](t testing.TB, got, expected T) {
	t.Helper()
	if !reflect.DeepEqual(got, expected) {
		t.Errorf("got %+v, expected %+v", got, expected)
	}
}

// ErrorIs fails the test unless errors.Is(err, expected). A nil expected means no error.
func ErrorIs(t testing.TB, err, expected error) {
	t.Helper()
	if !errors.Is(err, expected) {
		t.Errorf("got the error %v, expected %v", err, expected)
	}
}
