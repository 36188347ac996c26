package acl

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/redstart-db/redstart/internal/config"
)

// DefaultName is the user that connections start as.
const DefaultName = "default"

const errBadName ruleError = "Usernames can't contain spaces or null characters"

// Registry holds a server's users.
type Registry struct {
	// AllChannelsByDefault is acl-pubsub-default, for users and selectors made from now on.
	AllChannelsByDefault bool
	Log                  Log

	catalog     *catalog
	users       map[string]*User
	defaultUser *User
}

// NewRegistry returns a registry with only the default user, who needs no
// password and may do everything.
func NewRegistry(commands []Command, categories CategoryTable) *Registry {
	r := &Registry{catalog: newCatalog(commands, categories)}
	r.defaultUser = r.newDefaultUser()
	r.users = map[string]*User{DefaultName: r.defaultUser}
	return r
}

// Categories returns the categories that rules may name.
func (r *Registry) Categories() CategoryTable { return r.catalog.categories }

func (r *Registry) newUser(name string) *User {
	return &User{name: name, selectors: []Selector{r.newSelector()}}
}

func (r *Registry) newDefaultUser() *User {
	u, _ := r.applyRules(r.newUser(DefaultName), []string{"on", "nopass", "~*", "&*", "+@all"})
	return u
}

// Default returns the default user. The pointer never changes.
func (r *Registry) Default() *User { return r.defaultUser }

// User returns the named user, or nil.
func (r *Registry) User(name string) *User { return r.users[name] }

// Users returns all users, in order of name.
func (r *Registry) Users() []*User {
	return slices.SortedFunc(maps.Values(r.users), func(a, b *User) int { return strings.Compare(a.name, b.name) })
}

// Authenticate returns the user if it is enabled and the password is one of
// its own, and otherwise nil.
func (r *Registry) Authenticate(name, password []byte) *User {
	// Hashing comes first, so that timing does not reveal which names exist.
	d := sha256.Sum256(password)
	if u := r.users[string(name)]; u != nil && u.acceptsPassword(d) {
		return u
	}
	return nil
}

// SetUser applies rules to a user, creating it if necessary.
func (r *Registry) SetUser(name string, rules ...string) error {
	if !isValidName(name) {
		return errBadName
	}
	u := r.users[name]
	if u == nil {
		u = r.newUser(name)
	}
	next, err := r.applyRules(u, rules)
	if err != nil {
		return err
	}
	r.install(next)
	return nil
}

func isValidName(name string) bool { return name != "" && !strings.ContainsAny(name, separators) }

func (r *Registry) install(u *User) {
	if old := r.users[u.name]; old != nil {
		*old = *u
	} else {
		r.users[u.name] = u
	}
}

// SetRequirePass makes password the default user's only one. With an empty
// password the user needs none.
func (r *Registry) SetRequirePass(password string) { r.defaultUser.requirePass(password) }

func (u *User) requirePass(password string) {
	u.noPass, u.passwords = password == "", nil
	if !u.noPass {
		u.passwords = []digest{sha256.Sum256([]byte(password))}
	}
}

// Delete removes a user other than the default one, and reports whether it did.
func (r *Registry) Delete(name string) bool {
	u := r.users[name]
	if u == nil || u == r.defaultUser {
		return false
	}
	delete(r.users, name)
	*u = User{name: name, deleted: true}
	return true
}

// Replace makes the declared users the only ones, or changes nothing and
// reports every bad declaration, without any password. If the default user is
// not declared it may do everything, and requirePass is its password.
func (r *Registry) Replace(declared []config.User, requirePass string) error {
	next := map[string]*User{}
	var errs []error
	for _, d := range declared {
		u, err := r.applyRules(r.newUser(d.Name), d.Rules)
		switch {
		case !isValidName(d.Name):
			errs = append(errs, fmt.Errorf("%s: %w", d.Where, errBadName))
		case err != nil:
			errs = append(errs, fmt.Errorf("%s: user %q: %s", d.Where, d.Name, err.redactedMessage()))
		case next[d.Name] != nil:
			errs = append(errs, fmt.Errorf("%s: Duplicate user '%s' found", d.Where, d.Name))
		}
		next[d.Name] = u
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	for name := range r.users {
		if next[name] == nil {
			r.Delete(name)
		}
	}
	r.install(r.newDefaultUser())
	r.SetRequirePass(requirePass)
	for _, u := range next {
		r.install(u)
	}
	return nil
}

// Declarations returns the users as a configuration file declares them. It leaves
// out a default user that c did not declare and its requirepass describes, since
// a declaration would override any later edit of that setting.
func (r *Registry) Declarations(c *config.Config) []config.User {
	implied := r.newDefaultUser()
	implied.requirePass(c.RequirePass)
	wasDeclared := slices.ContainsFunc(c.Users, func(u config.User) bool { return u.Name == DefaultName })
	var declared []config.User
	for _, u := range r.Users() {
		if wasDeclared || u.String() != implied.String() {
			declared = append(declared, config.User{Name: u.name, Rules: u.Rules()})
		}
	}
	return declared
}

// Lines returns the lines of ACL LIST, which are also those of an ACL file.
func (r *Registry) Lines() []string {
	var lines []string
	for _, u := range r.Users() {
		lines = append(lines, u.String())
	}
	return lines
}

// ReadFile reads the users of an ACL file, for Replace. Blank lines and lines
// that start with # are skipped. As in Redis, there is no quoting.
func ReadFile(path string) ([]config.User, error) {
	lines, err := config.ReadLines(path)
	if err != nil {
		return nil, err
	}
	var declared []config.User
	for i, line := range lines {
		where := fmt.Sprintf("%s:%d", path, i+1)
		switch words := splitWords(line); {
		case len(words) == 0 || words[0][0] == '#':
		case strings.EqualFold(words[0], "role"):
			return nil, fmt.Errorf("%s: %w", where, config.ErrRoles)
		case len(words) < 2 || !strings.EqualFold(words[0], "user"):
			return nil, fmt.Errorf("%s: a line should start with user keyword followed by the username, with a plain space or tab between them", where)
		default:
			declared = append(declared, config.User{Name: words[1], Rules: words[2:], Where: where})
		}
	}
	return declared, nil
}
