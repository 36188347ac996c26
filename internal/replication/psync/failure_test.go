package psync

import (
	"errors"
	"testing"
	"time"
)

func TestApplyBackoffDoublesToItsMaximumAndResets(t *testing.T) {
	var failures applyFailures
	err, now := errors.New("first line\r\nrole:master"), time.Duration(0)
	for i := range 12 {
		backoff, expected := failures.record(err, now), min(minApplyBackoff<<i, maxApplyBackoff)
		if backoff != expected {
			t.Fatalf("failure %d: backoff %v, expected %v", i+1, backoff, expected)
		}
		now += backoff
	}
	if backoff := failures.record(err, now+applyBackoffResetTime); backoff != minApplyBackoff {
		t.Errorf("backoff %v after a period without failures, expected %v", backoff, minApplyBackoff)
	}
	if failures.lastError != "first line role:master" {
		t.Errorf("lastError is %q, expected a single line", failures.lastError)
	}
}
