package harness

import "github.com/anishathalye/porcupine"

// Request is a GET, SET or INCR of one key, whose value is a number.
type Request struct {
	Command, Key string
	Value        int64 // for SET
}

// Unknown is the output of a write whose connection ended before its reply.
const Unknown = int64(-1)

// RegisterModel is the linearizability model of such a key.
var RegisterModel = porcupine.Model{
	Init: func() any { return int64(0) },
	Step: func(state, input, output any) (bool, any) {
		value, r := state.(int64), input.(Request)
		switch r.Command {
		case "SET":
			return true, r.Value
		case "INCR":
			return output == Unknown || output == value+1, value + 1
		}
		return output == value, value
	},
}
