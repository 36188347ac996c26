// Package lua compiles and runs Lua 5.1. It does not depend on Redis.
//
// A one-pass compiler turns source into instructions for a register machine.
// Programs see what they would see in the reference implementation: the same
// error texts and lines, the same borders for '#', the same order from next.
//
// A [State] serves one goroutine at a time and starts none: coroutines are
// stacks that the machine switches between. Every run is bounded. Calls and
// source nest to fixed depths, live memory has a limit, and loops, calls and
// slow library functions poll the host's interrupt hook.
//
// Errors propagate as panics of *[Error]. They stop at [State.PCall], so a host
// function raises one with [State.Errorf] and needs no error plumbing.
//
// The standard library and the codecs live in sub-packages.
package lua
