package main

import (
	"context"
	"database/sql"
	"errors"
	"net/http"
	"regexp"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/redstart-db/redstart/kit/social"
)

// passwordCost makes a guess take some tens of milliseconds.
var passwordCost = bcrypt.DefaultCost

var validName = regexp.MustCompile(`^[a-z0-9_]{2,20}$`)

type credentials struct{ Name, Password string }

func (a *app) receiveCredentials(r *http.Request) (c credentials, err error) {
	switch err := readJSON(r, &c); {
	case err != nil:
		return c, err
	case !validName.MatchString(c.Name):
		return c, newAPIError(http.StatusBadRequest, "A name has 2 to 20 of a-z, 0-9 and _.")
	case len(c.Password) < 8 || len(c.Password) > 72: // bcrypt reads no more
		return c, newAPIError(http.StatusBadRequest, "A password has 8 to 72 bytes.")
	}
	return c, allow(r.Context(), a.attempts, a.address(r))
}

func (a *app) signUp(w http.ResponseWriter, r *http.Request) (any, error) {
	c, err := a.receiveCredentials(r)
	if err != nil {
		return nil, err
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(c.Password), passwordCost)
	if err != nil {
		return nil, err
	}
	// The primary key decides between concurrent sign-ups for one name.
	if _, err := a.db.ExecContext(r.Context(), "INSERT INTO users VALUES (?, ?)", c.Name, string(hash)); err != nil {
		if a.findUser(r.Context(), c.Name) == nil {
			return nil, newAPIError(http.StatusConflict, "That name is taken.")
		}
		return nil, err
	}
	return emptyResponse, a.sessions.Login(w, r, c.Name, struct{}{})
}

func (a *app) logIn(w http.ResponseWriter, r *http.Request) (any, error) {
	c, err := a.receiveCredentials(r)
	if err != nil {
		return nil, err
	}
	var hash []byte
	err = a.db.QueryRowContext(r.Context(), "SELECT password_hash FROM users WHERE name = ?", c.Name).Scan(&hash)
	if err != nil && !errors.Is(err, sql.ErrNoRows) {
		return nil, err
	}
	// An unknown name is rejected sooner, which leaks nothing: names are public here.
	if bcrypt.CompareHashAndPassword(hash, []byte(c.Password)) != nil {
		return nil, newAPIError(http.StatusUnauthorized, "The name or the password is wrong.")
	}
	return emptyResponse, a.sessions.Login(w, r, c.Name, struct{}{})
}

func (a *app) logOut(w http.ResponseWriter, r *http.Request) (any, error) {
	return emptyResponse, a.sessions.Logout(w, r)
}

func (a *app) findUser(ctx context.Context, name string) error {
	found, err := a.exists(ctx, "SELECT 1 FROM users WHERE name = ?", name)
	// MySQL also finds a name with spaces after it.
	if err == nil && !(found && validName.MatchString(name)) {
		return notFound("user")
	}
	return err
}

type profile struct {
	Name      string   `json:"name"`
	Following []string `json:"following"` // the latest 1,000
	Streak    int      `json:"streak"`
	Week      []bool   `json:"week"` // check-ins, ending today
}

// getMe answers a guest with null.
func (a *app) getMe(r *http.Request, user string) (any, error) {
	if user == "" {
		return nil, nil
	}
	ctx, now := r.Context(), time.Now().UTC()
	me := profile{Name: user, Following: []string{}}
	following, err := a.follows.Following(ctx, user, "", social.MaxPage)
	if err != nil {
		return nil, err
	}
	for _, entry := range following.Items {
		me.Following = append(me.Following, entry.User)
	}
	if me.Streak, err = a.checkIns.Streak(ctx, user, now); err != nil {
		return nil, err
	}
	me.Week, err = a.checkIns.Days(ctx, user, now.AddDate(0, 0, -6), now)
	return me, err
}
