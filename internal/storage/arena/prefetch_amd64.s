//go:build !purego

#include "textflag.h"

// func prefetch(address, reach uintptr)
TEXT ·prefetch(SB), NOSPLIT, $0-16
	MOVQ       address+0(FP), AX
	MOVQ       reach+8(FP), BX
	PREFETCHT0 (AX)
	PREFETCHT0 (AX)(BX*1)
	RET
