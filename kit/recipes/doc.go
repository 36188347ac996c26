// Package recipes holds runnable examples of patterns that are only a command
// or two, and so need no wrapper. It exports nothing. docs/recipes.md explains
// each, and a test keeps that page equal to the examples.
package recipes
