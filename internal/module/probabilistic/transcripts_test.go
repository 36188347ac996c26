package probabilistic_test

import (
	"testing"

	"github.com/redstart-db/redstart/internal/testutil/conformance"
)

func TestTranscripts(t *testing.T) { conformance.Transcripts(t, "testdata") }
