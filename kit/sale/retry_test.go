package sale

import (
	"testing"

	"github.com/redstart-db/redstart/test/kittest"
)

func TestRetryOfAClaimCancelledMeanwhileDoesNotClaimAgain(t *testing.T) {
	s, ctx := kittest.Must(New(kittest.New(t).Client(), "spring", Options{})), t.Context()
	stock := []Coupon{{"tea", 1}}
	kittest.Check(t, s.Load(ctx, Terms{Stock: stock}))
	order := kittest.Must(s.Claim(ctx, "ann"))
	kittest.Check(t, s.Cancel(ctx, "ann", order.ID))
	kittest.Equal(t, kittest.Must(s.claim(ctx, "ann", order.ID)), order)
	kittest.Equal(t, kittest.Must(s.Remaining(ctx)), stock)
}
