#include "textflag.h"

// lane = lane.low × factors.low + lane.high × factors.high + the next input
#define FOLD(lane, off) \
	MOVO      lane, X5       \
	PCLMULQDQ $0x00, X4, lane \
	PCLMULQDQ $0x11, X4, X5   \
	MOVOU     off(SI), X6     \
	PXOR      X5, lane        \
	PXOR      X6, lane

// func fold(crc uint64, p []byte, factors *[2]uint64, block *[64]byte)
TEXT ·fold(SB), NOSPLIT, $0-48
	MOVQ  crc+0(FP), AX
	MOVQ  AX, X5
	MOVQ  p_base+8(FP), SI
	MOVQ  p_len+16(FP), CX
	MOVQ  factors+32(FP), AX
	MOVOU (AX), X4
	MOVOU 0(SI), X0
	MOVOU 16(SI), X1
	MOVOU 32(SI), X2
	MOVOU 48(SI), X3
	PXOR  X5, X0

loop:
	ADDQ $64, SI
	SUBQ $64, CX
	JZ   done
	FOLD(X0, 0)
	FOLD(X1, 16)
	FOLD(X2, 32)
	FOLD(X3, 48)
	JMP  loop

done:
	MOVQ  block+40(FP), AX
	MOVOU X0, 0(AX)
	MOVOU X1, 16(AX)
	MOVOU X2, 32(AX)
	MOVOU X3, 48(AX)
	RET
