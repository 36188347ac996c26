package acl

import (
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/config"
)

func declareUser(rules string) (*Registry, error) {
	r := NewRegistry([]Command{{Name: "get"}}, CoreCategories())
	return r, r.Replace([]config.User{{Name: "a", Rules: strings.Fields(rules), Where: "users.acl:1"}}, "")
}

func TestRulesThatValkeyWritesAreAccepted(t *testing.T) {
	r, err := declareUser("on resetroles ~* resetchannels alldbs -@all -delifeq (~a resetchannels ALLDBS -@all +get)")
	if err != nil {
		t.Fatal(err)
	}
	const expected = "user a on sanitize-payload ~* resetchannels -@all -delifeq (~a resetchannels -@all +get)"
	if got := r.User("a").String(); got != expected {
		t.Errorf("got %s, expected %s", got, expected)
	}
}

func TestErrorNamesTheRuleUnlessItMayHoldAPassword(t *testing.T) {
	for rules, expected := range map[string]string{
		"on db=0,1":       `rule 2, "db=0,1": a user cannot be restricted to some databases`,
		"resetdbs":        `rule 1, "resetdbs": a user cannot be restricted`,
		"(~a db=1 +get)":  `rule 1, "(~a db=1 +get)": a user cannot be restricted`,
		"role=reader":     `rule 1, "role=reader": ACL roles are not supported`,
		"on allkey":       `rule 2, "allkey": Syntax error`,
		"(~a +gte)":       `rule 1, "(~a +gte)": Unknown command`,
		"(~a >hunter2)":   "rule 1, which is not shown",
		"on hunter2 +get": "rule 2, which is not shown",
	} {
		if _, err := declareUser(rules); err == nil || !strings.Contains(err.Error(), expected) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, expected %s", rules, err, expected)
		}
	}
}
