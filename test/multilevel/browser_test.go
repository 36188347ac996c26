//go:build multilevel && linux

package multilevel

import (
	"flag"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/redstart-db/redstart/test/browser"
	"github.com/redstart-db/redstart/test/kittest"
)

var screenshots = flag.String("screenshots", "", "save screenshots of the page in this directory")

func (d *deployment) browse(t *testing.T) {
	b := browser.Open(t)
	checkLayout := func(name string) {
		for _, width := range []int{360, 800, 1280} {
			b.Resize(width, 860)
			b.Evaluate("scrollTo(0, 0)")
			kittest.Equal(t, b.Evaluate("document.documentElement.scrollWidth <= innerWidth"), "true")
			if *screenshots != "" {
				b.Screenshot(filepath.Join(*screenshots, fmt.Sprint(name, "-", width, ".png")))
			}
		}
	}
	submitLogin := func(button, password string) {
		b.WaitForText(".of-guest #login", "Log in")
		b.Type("[name=name]", "test_visitor")
		b.Type("[name=password]", password)
		b.Click("[value=" + button + "]")
	}
	b.Visit("http://" + d.nginx.addr)
	b.WaitForText("#nearby", "Sample Noodle Bar")
	b.WaitForText("#posts", "sample_1")
	checkLayout("guest")
	submitLogin("signup", "long enough")
	b.Click("#logout")
	submitLogin("login", "long enough")
	b.WaitForText("#me", "test_visitor")
	b.Visit("http://" + d.nginx.addr) // the login lasts, and nothing is still being drawn
	b.WaitForText("#posts", "sample_1")

	b.Click("#checkin")
	b.WaitForText("#streak", "1 day in a row")
	b.Click(".coupon:nth-child(2) button")
	b.WaitForText(".coupon:nth-child(2)", "4 of 5 left Yours")
	var holder string
	kittest.Check(t, d.db.DB.QueryRow("SELECT holder FROM orders WHERE coupon = 2").Scan(&holder))
	kittest.Equal(t, holder, "test_visitor")

	const markup = `<img src=x onerror="document.title=1"> stays text.`
	b.Type("#review textarea", "A test's review, in which "+markup)
	b.Click("#review button")
	b.WaitForText("article", markup)
	b.WaitForText("#rating", "4 reviews")
	b.WaitForText("#ranking", "test_visitor")
	b.Click("article .like")
	b.WaitForText("article .like", "1 like")
	b.Click("article .comments")
	b.Type(".thread input", "Here too, "+markup)
	b.Click(".thread button")
	b.WaitForText(".thread", markup)

	// Their twelve posts take two pages.
	for _, author := range []string{"sample_1", "sample_2", "sample_3"} {
		b.Click(".follow[value=" + author + "]")
		b.WaitForText(".follow[value="+author+"]", "Following")
	}
	checkLayout("member")
	b.Click("#to-feed")
	kittest.WaitUntil(t, "the whole feed has scrolled in", func() bool {
		return b.Evaluate("(scrollTo(0, 1e6), document.querySelectorAll('article a').length)") == "12"
	})
	kittest.Equal(t, b.Evaluate("document.title + document.querySelectorAll('main img').length"), "Sample Town0")
	if log := b.ReadLog(); len(log) > 0 {
		t.Errorf("the browser logged: %v", log)
	}

	b.Click("#logout")
	submitLogin("login", "not the password")
	b.WaitForText("#notice", "password is wrong")
}
