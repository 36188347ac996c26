//go:build multilevel && linux

package multilevel

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/redstart-db/redstart/kit/session"
	"github.com/redstart-db/redstart/test/kittest"
)

func (d *deployment) sale(t *testing.T) {
	const buyers, stock = 500, 100 // of the first sample coupon
	// The test is one more service that shares the shop's logins.
	sessions := kittest.Must(session.New(d.client, "shop", session.Options[struct{}]{Cookie: "shop"}))
	var mu sync.Mutex
	buyerByOrder := map[string]string{}
	var buyerGroup sync.WaitGroup
	start, semaphore := make(chan struct{}), make(chan struct{}, 64)
	for i := range buyers {
		name, login := fmt.Sprint("buyer_", i), httptest.NewRecorder()
		kittest.Check(t, sessions.Login(login, httptest.NewRequest("POST", "/", nil), name, struct{}{}))
		cookie := kittest.Must(http.ParseSetCookie(login.Header().Get("Set-Cookie")))
		for _, shop := range d.shops { // each buyer tries both at once
			buyerGroup.Go(func() {
				<-start
				semaphore <- struct{}{}
				defer func() { <-semaphore }()
				a, err := shop.request("POST", "/api/coupons/1/orders", cookie)
				if a.status == http.StatusConflict {
					return
				}
				var order struct{ ID string }
				if err != nil || json.Unmarshal(a.body, &order) != nil {
					t.Errorf("%s: %v: %s", name, err, a.body)
				}
				mu.Lock()
				defer mu.Unlock()
				buyerByOrder[order.ID] = name
			})
		}
	}
	close(start)
	buyerGroup.Wait()
	kittest.Equal(t, len(buyerByOrder), stock)

	waitUntil(t, func() error {
		var stored map[string]string
		var text []byte
		err := d.db.DB.QueryRow("SELECT JSON_OBJECTAGG(id, holder) FROM orders WHERE coupon = 1").Scan(&text)
		if err == nil && (json.Unmarshal(text, &stored) != nil || !maps.Equal(stored, buyerByOrder)) {
			return fmt.Errorf("the database has %v, but the buyers were told %v", stored, buyerByOrder)
		}
		return err
	})
	var remaining int
	kittest.Check(t, d.db.DB.QueryRow("SELECT stock FROM coupons WHERE id = 1").Scan(&remaining))
	kittest.Equal(t, remaining, 0)
}
