package certs

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// openSSLNames turns the IANA name of a suite that Go deems secure into OpenSSL's.
var openSSLNames = strings.NewReplacer(
	"TLS_", "", "WITH_", "", "AES_", "AES", "CBC_", "", "POLY1305_SHA256", "POLY1305", "_", "-")

// cipherKeywords maps a keyword of OpenSSL's cipher lists to a substring of the
// IANA names of the suites that it selects among Go's secure ones.
var cipherKeywords = map[string]string{
	"ALL": "_", "DEFAULT": "_", "HIGH": "_", "ECDHE": "_", "EECDH": "_", "ECDH": "_", "kECDHE": "_", "kEECDH": "_",
	"aRSA": "_RSA_", "ECDSA": "_ECDSA_", "aECDSA": "_ECDSA_",
	"AES": "_AES_", "AES128": "_AES_128_", "AES256": "_AES_256_", "AESGCM": "_GCM_", "CHACHA20": "_CHACHA20_",
	// These name the MAC, which AEAD suites do not have.
	"CBC": "_CBC_", "SHA1": "_CBC_", "SHA": "_CBC_",
}

// emptyCipherKeywords select none of Go's secure suites.
var emptyCipherKeywords = strings.Fields(`3DES ADH AECDH AESCCM AESCCM8 ARIA CAMELLIA COMPLEMENTOFALL
	COMPLEMENTOFDEFAULT DES DH DHE DSS EDH EXP EXPORT IDEA LOW MD5 MEDIUM NULL PSK RC2 RC4 RSA SEED SHA256 SHA384
	SRP SSLv2 aDSS aNULL eNULL kDHE kEDH kRSA`)

// ParseCipherList returns the TLS 1.2 suites that an OpenSSL cipher list selects
// among Go's secure ones, or nil for an empty list. Go decides their order. An
// unknown keyword is an error, since a guess could allow what the list forbids.
func ParseCipherList(list string) ([]uint16, error) {
	terms := strings.FieldsFunc(list, func(r rune) bool { return r == ':' || r == ',' || r == ' ' })
	if len(terms) == 0 {
		return nil, nil
	}
	var ids []uint16
	for _, suite := range tls.CipherSuites() {
		isSelected, isBanned := false, !slices.Contains(suite.SupportedVersions, tls.VersionTLS12)
		for _, term := range terms {
			if term == "@STRENGTH" || term[0] == '+' { // these only reorder
				continue
			}
			matches, err := matchCipherTerm(strings.TrimLeft(term, "!-"), suite)
			if err != nil {
				return nil, err
			}
			if matches {
				isSelected, isBanned = term[0] != '-', isBanned || term[0] == '!'
			}
		}
		if isSelected && !isBanned {
			ids = append(ids, suite.ID)
		}
	}
	if ids == nil {
		return nil, errors.New("the list selects no supported suite; add one, such as ECDHE-RSA-AES128-GCM-SHA256, " +
			"or remove the setting to use the secure default")
	}
	return ids, nil
}

// matchCipherTerm reports whether term, a full name or keywords joined by "+", selects suite.
func matchCipherTerm(term string, suite *tls.CipherSuite) (bool, error) {
	if strings.ContainsAny(term, "-_") {
		return term == suite.Name || term == openSSLNames.Replace(suite.Name), nil
	}
	matches := true
	for keyword := range strings.SplitSeq(term, "+") {
		substring, found := cipherKeywords[keyword]
		if !found && !slices.Contains(emptyCipherKeywords, keyword) {
			return false, fmt.Errorf("%q is not a supported keyword or suite name", keyword)
		}
		matches = matches && found && strings.Contains(suite.Name, substring)
	}
	return matches, nil
}

var groupsByName = map[string]tls.CurveID{
	"x25519mlkem768": tls.X25519MLKEM768, "x25519": tls.X25519,
	"p-256": tls.CurveP256, "prime256v1": tls.CurveP256, "secp256r1": tls.CurveP256,
	"p-384": tls.CurveP384, "secp384r1": tls.CurveP384, "p-521": tls.CurveP521, "secp521r1": tls.CurveP521,
}

// parseGroups reads a colon-separated list of key exchange groups.
func parseGroups(list string) ([]tls.CurveID, error) {
	var ids []tls.CurveID
	for name := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ':' }) {
		id, found := groupsByName[strings.ToLower(name)]
		if !found {
			return nil, fmt.Errorf("%q is not one of X25519MLKEM768, X25519, P-256, P-384 and P-521", name)
		}
		ids = append(ids, id)
	}
	return ids, nil
}
