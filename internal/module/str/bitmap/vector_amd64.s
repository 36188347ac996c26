#include "go_asm.h"
#include "textflag.h"

// SUM adds up the four words of Y0 into AX.
#define SUM \
	VEXTRACTI128 $1, Y0, X1; \
	VPADDQ       X1, X0, X0; \
	VPSRLDQ      $8, X0, X1; \
	VPADDQ       X1, X0, X0; \
	VMOVQ        X0, AX; \
	VZEROUPPER

// func countAVX512(b []byte) int
TEXT ·countAVX512(SB), NOSPLIT, $0-32
	MOVQ   b_base+0(FP), SI
	MOVQ   b_len+8(FP), CX
	VPXORQ Z0, Z0, Z0

loop:
	VPOPCNTQ (SI), Z1
	VPOPCNTQ 64(SI), Z2
	VPADDQ   Z1, Z2, Z1
	VPADDQ   Z1, Z0, Z0
	ADDQ     $const_stride, SI
	SUBQ     $const_stride, CX
	JNZ      loop

	VEXTRACTI64X4 $1, Z0, Y1
	VPADDQ        Y1, Y0, Y0
	SUM
	MOVQ          AX, ret+24(FP)
	RET

// The number of bits in each value of four bits.
DATA nibbles<>+0(SB)/8, $0x0302020102010100
DATA nibbles<>+8(SB)/8, $0x0403030203020201
GLOBL nibbles<>(SB), RODATA|NOPTR, $16

// TALLY adds the bits of each of 32 bytes to the bytes of Y1, by looking up its halves.
#define TALLY(at) \
	VMOVDQU at(SI), Y2; \
	VPSRLW  $4, Y2, Y3; \
	VPAND   Y5, Y2, Y2; \
	VPAND   Y5, Y3, Y3; \
	VPSHUFB Y2, Y4, Y2; \
	VPSHUFB Y3, Y4, Y3; \
	VPADDB  Y2, Y3, Y2; \
	VPADDB  Y2, Y1, Y1

// func countAVX2(b []byte) int
TEXT ·countAVX2(SB), NOSPLIT, $0-32
	MOVQ           b_base+0(FP), SI
	MOVQ           b_len+8(FP), CX
	VBROADCASTI128 nibbles<>(SB), Y4
	MOVQ           $0x0f, AX
	VMOVQ          AX, X5
	VPBROADCASTB   X5, Y5
	VPXOR          Y0, Y0, Y0
	VPXOR          Y6, Y6, Y6

loop:
	VPXOR   Y1, Y1, Y1
	TALLY(0)
	TALLY(32)
	TALLY(64)
	TALLY(96)
	VPSADBW Y6, Y1, Y1
	VPADDQ  Y1, Y0, Y0
	ADDQ    $const_stride, SI
	SUBQ    $const_stride, CX
	JNZ     loop

	SUM
	MOVQ AX, ret+24(FP)
	RET

#define STEP(op, at) \
	VMOVDQU at(SI), Y0; \
	op      at(DI), Y0, Y0; \
	VMOVDQU Y0, at(DI)

#define APPLY(name, op) \
name: \
	STEP(op, 0); \
	STEP(op, 32); \
	STEP(op, 64); \
	STEP(op, 96); \
	ADDQ $const_stride, SI; \
	ADDQ $const_stride, DI; \
	SUBQ $const_stride, CX; \
	JNZ  name; \
	VZEROUPPER; \
	RET

// func applyAVX2(op Operator, out, in []byte)
TEXT ·applyAVX2(SB), NOSPLIT, $0-56
	MOVBQZX op+0(FP), AX
	MOVQ    out_base+8(FP), DI
	MOVQ    in_base+32(FP), SI
	MOVQ    in_len+40(FP), CX
	CMPQ    AX, $const_Or
	JEQ     or
	CMPQ    AX, $const_Xor
	JEQ     xor
	CMPQ    AX, $const_And
	JEQ     and
	APPLY(diff, VPANDN)
	APPLY(and, VPAND)
	APPLY(or, VPOR)
	APPLY(xor, VPXOR)
