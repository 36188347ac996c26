local key, copy = string.rep('k', 100000), string.rep('k', 100000)
local t, sum = {[key] = 1}, 0
for _ = 1, 10000 do sum = sum + t[key] + t[copy] end
return sum
