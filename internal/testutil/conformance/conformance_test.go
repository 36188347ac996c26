package conformance

import "testing"

func TestTranscripts(t *testing.T) { Transcripts(t, "testdata") }
