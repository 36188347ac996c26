package conn

// Unread returns what a Finished connection has received and not run, for a
// driver that is to yield it. It reports false if the client has been dropped.
func (c *Conn) Unread() ([]byte, bool) {
	if c.in == nil {
		return nil, !c.state.Killed
	}
	return c.in[c.head:], !c.state.Killed
}
