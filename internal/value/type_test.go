package value_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/redstart-db/redstart/internal/module/set"
	"github.com/redstart-db/redstart/internal/storage/rdb"
	"github.com/redstart-db/redstart/internal/value"
)

func newModuleType(kind value.Kind, name string, id rdb.ModuleID) *value.Type {
	t := set.NewModule().Types[0]
	t.Kind, t.Name, t.RDBType, t.ModuleID = kind, name, rdb.Module, id
	return t
}

func TestIncompleteTypeIsRefused(t *testing.T) {
	for field := range reflect.TypeFor[value.Type]().Fields() {
		if field.Name == "NoCopy" || field.Name == "EncodeIncrementally" {
			continue
		}
		incomplete := newModuleType(value.Extension, "first", rdb.NewModuleID("firsttype", 1))
		reflect.ValueOf(incomplete).Elem().FieldByIndex(field.Index).SetZero()
		if _, err := value.NewTypes(incomplete); err == nil || !strings.Contains(err.Error(), field.Name+" is not set") {
			t.Errorf("without %s: got %v", field.Name, err)
		}
	}
}

func TestConflictingTypeIsRefused(t *testing.T) {
	first, otherID := newModuleType(value.Extension, "first", rdb.NewModuleID("firsttype", 1)), rdb.NewModuleID("othertype", 1)
	if _, err := value.NewTypes(first, newModuleType(value.Extension+1, "other", otherID)); err != nil {
		t.Fatal(err)
	}
	for _, other := range []*value.Type{
		newModuleType(value.Extension, "other", otherID),
		newModuleType(value.Extension+1, "first", otherID),
		newModuleType(value.Extension+1, "other", rdb.NewModuleID("firsttype", 2)),
	} {
		if _, err := value.NewTypes(first, other); err == nil {
			t.Errorf("kind %d, name %s and ID %s were accepted", other.Kind, other.Name, other.ModuleID.Name())
		}
	}
}
