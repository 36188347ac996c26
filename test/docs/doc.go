// Package docs checks the manual against the product. Its tests extract the examples from the
// pages and run them, and check links and make targets.
package docs
