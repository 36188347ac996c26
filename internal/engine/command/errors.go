package command

import "fmt"

// Error is an error reply. It begins with its code, such as "ERR".
type Error string

func (e Error) Error() string { return string(e) }

// Errorf formats an error reply. The format begins with the code.
func Errorf(format string, args ...any) error { return Error(fmt.Sprintf(format, args...)) }

// Replies that many commands share.
const (
	ErrSyntax      Error = "ERR syntax error"
	ErrWrongType   Error = "WRONGTYPE Operation against a key holding the wrong kind of value"
	ErrNotInteger  Error = "ERR value is not an integer or out of range"
	ErrNotFloat    Error = "ERR value is not a valid float"
	ErrNotPositive Error = "ERR value is out of range, must be positive"
	ErrNoSuchKey   Error = "ERR no such key"
	ErrDBRange     Error = "ERR DB index is out of range"
	ErrOutOfMemory Error = "OOM command not allowed when used memory > 'maxmemory'."
	ErrLoading     Error = "LOADING Redis is loading the dataset in memory"
	ErrReplyTooBig Error = "ERR the reply would exceed the output buffer limit"
	ErrClosed      Error = "ERR the server is closed"
	ErrPanic       Error = "ERR the server has stopped after an internal error; see its log"
)

// ErrArity returns the reply to a wrong number of arguments.
func ErrArity(command string) error {
	return Errorf("ERR wrong number of arguments for '%s' command", command)
}
