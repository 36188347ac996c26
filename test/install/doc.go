// Package install installs Redstart outside the clone, in each way that the manual
// gives, and uses it. Its tests have the build tag install, and make test-install runs them.
package install
