package binlog

// A value has one text, whether it came from the binlog or from a warm-up read: the
// read asks for what the binlog would hold, and both pass through column.cell.

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

type kind uint8

const (
	kindBinary kind = iota
	kindText
	kindInteger
	kindDecimal
	kindFloat
	kindDouble
	kindTime
	kindEnum
	kindSet
	kindJSON
	kindUUID
	kindAddress
)

var kindsByName = func() map[string]kind {
	kinds := map[string]kind{}
	for k, names := range map[kind]string{
		kindText: "char varchar tinytext text mediumtext longtext enum set", kindInteger: "tinyint smallint mediumint int bigint bit year",
		kindDecimal: "decimal", kindFloat: "float", kindDouble: "double", kindTime: "date time datetime timestamp",
		kindJSON: "json", kindUUID: "uuid", kindAddress: "inet4 inet6",
	} {
		for name := range strings.FieldsSeq(names) {
			kinds[name] = k
		}
	}
	return kinds
}()

// selectAs undoes how a column is displayed: ZEROFILL, and the rounding of floats.
var selectAs = map[kind]string{
	kindInteger: "%s + 0", kindDecimal: "%s + 0", kindFloat: "%s + 0e0", kindDouble: "%s + 0e0",
}

type column struct {
	name               string
	kind               kind
	charset            charset  // nil if the bytes are UTF-8 or binary
	unsupportedCharset string   // the character set, if it is not known
	unsigned           int      // for an unsigned integer in the binlog, its bits
	size               int      // to which the binlog's value is padded: with zeros, or digits of a second
	labels             []string // of an enum or set in the binlog
}

func indexOf(columns []column, name string) int {
	return slices.IndexFunc(columns, func(c column) bool { return strings.EqualFold(c.name, name) })
}

type state uint8

const (
	absent state = iota // from a partial row image
	null
	present
)

type cell struct {
	text  string
	state state
}

type row []cell

func (c *column) toCell(value any) cell {
	var text string
	switch v := value.(type) {
	case nil:
		return cell{state: null}
	case int8:
		text = c.formatInteger(int64(v))
	case int16:
		text = c.formatInteger(int64(v))
	case int32:
		text = c.formatInteger(int64(v))
	case int:
		text = c.formatInteger(int64(v))
	case int64:
		text = c.formatInteger(v)
	case uint64:
		text = strconv.FormatUint(v, 10)
	case float32:
		text = c.formatFloat(float64(v))
	case float64:
		text = c.formatFloat(v)
	case []byte:
		text = c.formatText(string(v))
	case string:
		text = c.formatText(v)
	default: // a partial update of JSON
		return cell{}
	}
	return cell{text, present}
}

func (c *column) formatInteger(n int64) string {
	switch {
	case c.kind == kindEnum:
		if n < 1 || n > int64(len(c.labels)) {
			return "" // what a non-strict session stores for an invalid value
		}
		return c.labels[n-1]
	case c.kind == kindSet:
		var members []string
		for i, label := range c.labels {
			if n>>i&1 == 1 {
				members = append(members, label)
			}
		}
		return strings.Join(members, ",")
	case c.unsigned > 0:
		return strconv.FormatUint(uint64(n)&(^uint64(0)>>(64-c.unsigned)), 10)
	}
	return strconv.FormatInt(n, 10)
}

func (c *column) formatFloat(f float64) string {
	if f == 0 {
		return "0" // a read drops the sign
	}
	var value any = f
	if c.kind == kindFloat {
		value = float32(f)
	}
	text, _ := json.Marshal(value) // a database holds no NaN or infinity
	return string(text)
}

func (c *column) formatText(s string) string {
	if c.charset != nil {
		s = c.charset(s)
	}
	switch c.kind {
	case kindTime:
		if c.size > 0 && !strings.Contains(s, ".") {
			s += "." + strings.Repeat("0", c.size)
		}
	case kindJSON:
		return compactJSON(s)
	case kindBinary:
		s += strings.Repeat("\x00", max(0, c.size-len(s)))
	case kindUUID:
		if c.size == 16 {
			s += strings.Repeat("\x00", max(0, 16-len(s)))
			return fmt.Sprintf("%x-%x-%x-%x-%x", s[:4], s[4:6], s[6:8], s[8:10], s[10:])
		}
	case kindAddress:
		address, _ := netip.ParseAddr(s)
		if c.size > 0 {
			address, _ = netip.AddrFromSlice([]byte(s + strings.Repeat("\x00", max(0, c.size-len(s)))))
		}
		return address.String()
	}
	return s
}

// compactJSON drops white space, and escapes what some writers do and others do not.
// Text that is not JSON, which MariaDB can be made to hold, becomes a string.
func compactJSON(s string) string {
	var compact, escaped bytes.Buffer
	if s == "" {
		return "null"
	}
	if json.Compact(&compact, []byte(s)) != nil {
		return string(appendString(nil, s))
	}
	json.HTMLEscape(&escaped, compact.Bytes())
	return escaped.String()
}

func (c *column) appendJSON(out []byte, v cell) []byte {
	switch {
	case v.state == null:
		return append(out, "null"...)
	case c.kind == kindBinary:
		return append(base64.StdEncoding.AppendEncode(append(out, '"'), []byte(v.text)), '"')
	case c.kind == kindJSON, kindInteger <= c.kind && c.kind <= kindDouble:
		return append(out, v.text...)
	}
	return appendString(out, v.text)
}

func appendString(out []byte, s string) []byte {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r >= utf8.RuneSelf || strings.ContainsRune(`"\<>&`, r) }) {
		return append(append(append(out, '"'), s...), '"')
	}
	quoted, _ := json.Marshal(s) // encoding a string cannot fail
	return append(out, quoted...)
}

// A charset turns a column's bytes into UTF-8.
type charset func(string) string

var wideCharsets = map[string]encoding.Encoding{
	"gbk": simplifiedchinese.GBK, "gb2312": simplifiedchinese.GBK, "gb18030": simplifiedchinese.GB18030,
	"big5": traditionalchinese.Big5, "euckr": korean.EUCKR,
	"sjis": japanese.ShiftJIS, "cp932": japanese.ShiftJIS, "ujis": japanese.EUCJP, "eucjpms": japanese.EUCJP,
	"ucs2": unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "utf16": unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	"utf16le": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "utf32": utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM),
}

func (c *catalog) setCharset(col *column, name string) (err error) {
	if name == "binary" && col.kind == kindText {
		col.kind = kindBinary
	}
	if name == "" || name == "binary" || name == "ascii" || strings.HasPrefix(name, "utf8") {
		return nil
	}
	if _, known := c.charsets[name]; !known {
		if c.charsets[name], err = c.source.loadCharset(name); err != nil {
			return err
		}
	}
	if col.charset = c.charsets[name]; col.charset == nil {
		col.unsupportedCharset = name
	}
	return nil
}

// loadCharset returns nil for one that it cannot read. The database itself gives the table of a set
// with one byte to a character, as its latin1 is nonstandard.
func (s *source) loadCharset(name string) (charset, error) {
	if e := wideCharsets[name]; e != nil {
		return func(s string) string {
			text, _ := e.NewDecoder().String(s) // it replaces what is invalid
			return text
		}, nil
	}
	all := make([]byte, 256)
	for i := range all {
		all[i] = byte(i)
	}
	row, err := s.queryRow(fmt.Sprintf("SELECT CONVERT(CONVERT(X'%x' USING %s) USING utf8mb4), MAXLEN FROM information_schema.CHARACTER_SETS "+
		"WHERE CHARACTER_SET_NAME = ?", all, quote(name)), name)
	if err != nil || row[1] != "1" || utf8.RuneCountInString(row[0]) != len(all) {
		return nil, err
	}
	runes := []rune(row[0])
	return func(s string) string {
		text := make([]byte, 0, len(s))
		for _, c := range []byte(s) {
			text = utf8.AppendRune(text, runes[c])
		}
		return string(text)
	}, nil
}
