package admin

import "github.com/redstart-db/redstart/internal/engine"

func replyOK(c *engine.Call) error {
	c.Reply.OK()
	return nil
}

// replyStatuses writes a set of simple strings.
func replyStatuses(c *engine.Call, list []string) {
	c.Reply.Set(len(list))
	for _, status := range list {
		c.Reply.Status(status)
	}
}

// replyFields writes a map from names and values that alternate.
func replyFields(c *engine.Call, fields ...any) {
	c.Reply.Map(len(fields) / 2)
	for _, field := range fields {
		switch v := field.(type) {
		case string:
			c.Reply.String(v)
		case int:
			c.Reply.Int(v)
		case int64:
			c.Reply.Int64(v)
		case float64:
			c.Reply.Float(v)
		case []string:
			c.Reply.Strings(v...)
		case func():
			v()
		default:
			panic("replyFields: a value of an unknown type")
		}
	}
}

// replySet writes a set of bulk strings.
func replySet(c *engine.Call, list []string) {
	c.Reply.Set(len(list))
	for _, member := range list {
		c.Reply.String(member)
	}
}
