package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/redstart-db/redstart/kit"
)

// An endpoint returns what to send as JSON, or an error.
type endpoint func(w http.ResponseWriter, r *http.Request) (any, error)

func (e endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if value, err := e(w, r); err != nil {
		writeError(w, r, err)
	} else {
		writeJSON(w, http.StatusOK, value)
	}
}

// emptyResponse is the response of an endpoint that returns no data.
var emptyResponse struct{}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // fails only if the client has disconnected
}

// An apiError is an error for the visitor to read. Any other goes only to the log.
type apiError struct {
	Text       string `json:"error"`
	status     int
	retryAfter int // seconds
}

func (r apiError) Error() string { return r.Text }

func newAPIError(status int, format string, args ...any) apiError {
	return apiError{Text: fmt.Sprintf(format, args...), status: status}
}

func notFound(what string) apiError {
	return newAPIError(http.StatusNotFound, "There is no such %s.", what)
}

func writeError(w http.ResponseWriter, r *http.Request, err error) {
	response, ok := errors.AsType[apiError](err)
	if !ok {
		if r.Context().Err() == nil {
			slog.Error("a request failed", "route", r.Pattern, "cause", err)
		}
		response = newAPIError(http.StatusInternalServerError, "Something went wrong.")
		if errors.Is(err, kit.ErrUnavailable) {
			response = newAPIError(http.StatusServiceUnavailable, "The shop is temporarily unavailable. Try again.")
		}
	}
	if response.retryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(response.retryAfter))
	}
	writeJSON(w, response.status, response)
}

// readJSON reads a request's JSON, whose size the routes have bounded.
func readJSON(r *http.Request, into any) error {
	body, err := io.ReadAll(r.Body)
	if large, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return newAPIError(http.StatusRequestEntityTooLarge, "A request may have %d bytes at most.", large.Limit)
	}
	if err := errors.Join(err, json.Unmarshal(body, into)); err != nil {
		return newAPIError(http.StatusBadRequest, "The request is not the JSON expected: %v.", err)
	}
	return nil
}

// pathID returns the route's {id}, or 0, which nothing has.
func pathID(r *http.Request) int64 {
	n, _ := strconv.ParseInt(r.PathValue("id"), 10, 64)
	return n
}

func checkText(text string) error {
	if strings.TrimSpace(text) == "" || utf8.RuneCountInString(text) > 1000 {
		return newAPIError(http.StatusBadRequest, "Write between 1 and 1,000 characters.")
	}
	return nil
}

const pageSize = 10

// A page is part of a list. Next, if there is more, is the ?cursor= of the next.
type page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
}

var errCursor = newAPIError(http.StatusBadRequest, "The cursor is not from this list.")

// cursorID returns the ID below which a page of rows begins.
func cursorID(r *http.Request) (int64, error) {
	cursor := r.URL.Query().Get("cursor")
	if cursor == "" {
		return math.MaxInt64, nil
	}
	n, err := strconv.ParseInt(cursor, 10, 64)
	if err != nil {
		return 0, errCursor
	}
	return n, nil
}

// pageOf takes the rows of a query that asked for one more than a page.
func pageOf[T any](rows []T, id func(T) int64) page[T] {
	if len(rows) <= pageSize {
		return page[T]{Items: rows}
	}
	return page[T]{rows[:pageSize], kit.Int(id(rows[pageSize-1]))}
}

// logFailure is for a step whose failure should not fail its request.
func logFailure(step string, err error) {
	if err != nil {
		slog.Error(step, "cause", err)
	}
}
