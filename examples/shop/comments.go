package main

import "net/http"

type comment struct {
	ID     int64  `json:"id,string"`
	Author string `json:"author"`
	Body   string `json:"body"`
}

func (c *comment) fields() []any { return []any{&c.ID, &c.Author, &c.Body} }

func (a *app) getComments(_ http.ResponseWriter, r *http.Request) (any, error) {
	post, err := a.findPost(r)
	if err != nil {
		return nil, err
	}
	before, err := cursorID(r)
	if err != nil {
		return nil, err
	}
	comments, err := selectAll[comment](r.Context(), a.db,
		"SELECT id, author, body FROM comments WHERE post = ? AND id < ? ORDER BY id DESC LIMIT ?", post, before, pageSize+1)
	return pageOf(comments, func(c comment) int64 { return c.ID }), err
}

func (a *app) addComment(r *http.Request, user string) (any, error) {
	var form struct{ Body string }
	if err := readJSON(r, &form); err != nil {
		return nil, err
	}
	if err := checkText(form.Body); err != nil {
		return nil, err
	}
	post, err := a.findPost(r)
	if err != nil {
		return nil, err
	}
	if err := allow(r.Context(), a.spam, user); err != nil {
		return nil, err
	}
	c := comment{Author: user, Body: form.Body}
	if c.ID, err = a.ids.Next(r.Context()); err != nil {
		return nil, err
	}
	_, err = a.db.ExecContext(r.Context(), "INSERT INTO comments VALUES (?, ?, ?, ?)", c.ID, post, c.Author, c.Body)
	return c, err
}
