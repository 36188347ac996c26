//go:build linux

package main

func bloomFamilies() []family {
	return []family{{collectionShapes, []loadStep{perKey("BF.RESERVE $key 0.001 $members"), perMember("BF.MADD $key ($member)*10")}, []op{
		{do: "BF.EXISTS $key $member"},
		{name: "bf.exists-missing", do: "BF.EXISTS $key $new", allowEmpty: true},
		{name: "bf.mexists-10", do: "BF.MEXISTS $key ($member)*10"},
		{do: "BF.CARD $key", only: "small"},
		{do: "BF.INFO $key", only: "small"},
		{do: "BF.SCANDUMP $key 1"},
		{do: "BF.RESERVE $target 0.001 $members", after: "DEL $target"},
		{do: "BF.LOADCHUNK $target 17 $word", before: "BF.RESERVE $target 0.001 $members", after: "DEL $target", only: "small"},
		{do: "BF.ADD $key $member", allowEmpty: true},
		{name: "bf.madd-10", do: "BF.MADD $key ($member)*10", allowEmpty: true},
		{name: "bf.insert-create-10", do: "BF.INSERT $target CAPACITY 10 ITEMS ($member)*10", after: "DEL $target", allowEmpty: true, only: "small"},
		{name: "bf.add-new", do: "BF.ADD $key $unique", allowEmpty: true, only: "large"},
	}}}
}
