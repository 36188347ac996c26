package lua

// opcode says what an instruction does. Below, a, b and c are registers, k is
// the constant, and x and y are numbers. A jump leads x bytes away; a conditional
// one is taken when its condition equals the instruction's flag.
type opcode uint8

const (
	opMove       opcode = iota // a = b
	opConst                    // a = k
	opConstJump                // a = k, and jump
	opNils                     // a, ..., b = nil
	opGetUpvalue               // a = upvalue x
	opSetUpvalue               // upvalue x = b
	opGetGlobal                // a = globals[k], where y is k's hash
	opSetGlobal                // globals[k] = c
	opGetField                 // a = b[k], where y is k's hash
	opSetField                 // b[k] = c
	opGetItem                  // a = b[k], where k is the whole number x
	opGetIndex                 // a = b[c]
	opSetIndex                 // b[a] = c
	opSelf                     // a, a+1 = b[k], b
	opNewTable                 // a = a table of x items and y fields
	opSetList                  // a[y+1], ... = the x registers after a

	opAdd // a = b + c
	opSub
	opMul
	opDiv
	opMod
	opPow
	opAddK // a = b + k, or k + b with the flag
	opSubK
	opMulK
	opDivK
	opModK
	opNegate // a = -b
	opNot    // a = not b
	opLen    // a = #b
	opConcat // a = b .. ... .. c

	opJump    // forwards
	opLoop    // backwards, polling
	opEq      // b == c
	opEqBits  // b == k, which is nil or a boolean
	opEqNum   // b == k, which is a number
	opEqStr   // b == k, which is a string
	opLt      // b < c
	opLe      // b <= c
	opLtK     // b < k
	opLeK     // b <= k
	opGtK     // k < b
	opGeK     // k <= b
	opTest    // b is true
	opTestSet // b is true; a = b if the jump is taken
	opForPrep // check a, a+1, a+2; a -= a+2; jump
	opForLoop // a += a+2; if within a+1, then a+3 = a and jump
	opForCall // a+3, ... (y values) = a(a+1, a+2); unless nil, a+2 = a+3 and jump

	opCall     // a, ... (y values) = a(the x registers after a)
	opTailCall // return a(the x registers after a)
	opReturn   // return the x registers from a
	opReturn1  // return a, in a function whose variables nothing captures
	opClose    // close the upvalues from a up
	opClosure  // a = a closure of nested function x
	opVararg   // a, ... (y values) = ...
)

// all stands for a count that is known only at run time: the values up to the
// top of the stack, or as many as there are.
const all = -1

// instr is wide so that the machine needs no other table to run it.
type instr struct {
	op      opcode
	flag    bool
	a, b, c reg
	x, y    int32
	k       Value
}

// chunk is what the functions compiled from one source share.
type chunk struct {
	name string
	size int
	mark uint16
}

// proto is a compiled function.
type proto struct {
	code          []instr
	frameSize     int
	params        int
	vararg        bool
	needsArgTable bool // its extra arguments go into a table called arg
	// assignsUpvalue is set if it, or a function inside it, assigns a variable
	// declared outside it.
	assignsUpvalue bool
	captures       []capture
	nested         []*proto
	chunk          *chunk

	lines  []int32
	locals []local
}

// capture says where a new closure finds an upvalue.
type capture struct {
	name    string
	inStack bool // in a register of the enclosing function, not among its upvalues
	index   int
}

// local is a variable and the instructions during which it is in scope.
type local struct {
	name       string
	start, end int
}
