#include "go_asm.h"
#include "textflag.h"

// This shuffle spreads the last 12 of 16 bytes over four 32-bit lanes. Taking the
// last, not the first, keeps the final load within the sketch.
DATA spread<>+0(SB)/8, $0x8009080780060504
DATA spread<>+8(SB)/8, $0x800f0e0d800c0b0a
GLOBL spread<>(SB), RODATA|NOPTR, $16

// PLACE moves one register of each lane of Y0 to its own byte of Y1.
#define PLACE(shift, mask) \
	VPSLLD $shift, Y0, Y2; \
	VPAND  mask, Y2, Y2; \
	VPOR   Y2, Y1, Y1

// func raiseAllAVX2(words *[2048]uint64, packed *[12304]byte)
TEXT ·raiseAllAVX2(SB), NOSPLIT, $0-16
	MOVQ           words+0(FP), DI
	MOVQ           packed+8(FP), SI
	MOVQ           $const_registers, CX
	VBROADCASTI128 spread<>(SB), Y3
	MOVQ           $63, AX
	VMOVQ          AX, X4
	VPBROADCASTD   X4, Y4
	VPSLLD         $8, Y4, Y5
	VPSLLD         $16, Y4, Y6
	VPSLLD         $24, Y4, Y7

loop:
	VMOVDQU     (const_headerSize-4)(SI), X0
	VINSERTI128 $1, (const_headerSize+8)(SI), Y0, Y0
	VPSHUFB     Y3, Y0, Y0
	VPAND       Y4, Y0, Y1
	PLACE(2, Y5)
	PLACE(4, Y6)
	PLACE(6, Y7)
	VPMAXUB     (DI), Y1, Y1
	VMOVDQU     Y1, (DI)
	ADDQ        $24, SI
	ADDQ        $32, DI
	SUBQ        $32, CX
	JNZ         loop

	VZEROUPPER
	RET

// This shuffle gathers the low three bytes of four 32-bit lanes.
DATA gather<>+0(SB)/8, $0x0908060504020100
DATA gather<>+8(SB)/8, $0x808080800e0d0c0a
GLOBL gather<>(SB), RODATA|NOPTR, $16

// func packAllAVX2(packed *[12304]byte, words *[2048]uint64)
TEXT ·packAllAVX2(SB), NOSPLIT, $0-16
	MOVQ           packed+0(FP), DI
	MOVQ           words+8(FP), SI
	MOVQ           $const_registers, CX
	VBROADCASTI128 gather<>(SB), Y3
	MOVQ           $0x40014001, AX // multiplies pairs of bytes by 1 and 64
	VMOVQ          AX, X4
	VPBROADCASTD   X4, Y4
	MOVQ           $0x10000001, AX // and pairs of those by 1 and 4096
	VMOVQ          AX, X5
	VPBROADCASTD   X5, Y5

loop:
	VPMADDUBSW   (SI), Y4, Y0
	VPMADDWD     Y5, Y0, Y0
	VPSHUFB      Y3, Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VMOVDQU      X0, const_headerSize(DI)
	VMOVQ        X1, (const_headerSize+12)(DI)
	VPEXTRD      $2, X1, (const_headerSize+20)(DI)
	ADDQ         $32, SI
	ADDQ         $24, DI
	SUBQ         $32, CX
	JNZ          loop

	VZEROUPPER
	RET

// BEGIN makes rank the one after last, and clears its counters.
#define BEGIN(last, rank, counters) \
	VPSUBB Y15, last, rank; \
	VPXOR  counters, counters, counters

#define COUNT(rank, counters) \
	VPCMPEQB Y0, rank, Y1; \
	VPSUBB   Y1, counters, counters

#define FINISH(counters, offset) \
	VPSADBW Y15, counters, counters; \
	VMOVDQU counters, offset(DI)

// func countSixAVX2(piece *[512]uint64, first int, counts *[6][4]uint64)
TEXT ·countSixAVX2(SB), NOSPLIT, $0-24
	MOVQ         piece+0(FP), SI
	MOVQ         first+8(FP), AX
	MOVQ         counts+16(FP), DI
	MOVQ         $const_pieceSize, CX
	DECQ         AX
	VMOVQ        AX, X0
	VPBROADCASTB X0, Y0
	VPCMPEQB     Y15, Y15, Y15 // minus one
	BEGIN(Y0, Y2, Y8)
	BEGIN(Y2, Y3, Y9)
	BEGIN(Y3, Y4, Y10)
	BEGIN(Y4, Y5, Y11)
	BEGIN(Y5, Y6, Y12)
	BEGIN(Y6, Y7, Y13)

loop:
	VMOVDQU (SI), Y0
	COUNT(Y2, Y8)
	COUNT(Y3, Y9)
	COUNT(Y4, Y10)
	COUNT(Y5, Y11)
	COUNT(Y6, Y12)
	COUNT(Y7, Y13)
	ADDQ    $32, SI
	SUBQ    $32, CX
	JNZ     loop

	VPXOR Y15, Y15, Y15
	FINISH(Y8, 0)
	FINISH(Y9, 32)
	FINISH(Y10, 64)
	FINISH(Y11, 96)
	FINISH(Y12, 128)
	FINISH(Y13, 160)
	VZEROUPPER
	RET
