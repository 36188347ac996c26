local counts = {}
for i = 1, 20000 do
  local key = 'user:' .. (i * 7919 % 2000)
  counts[key] = (counts[key] or 0) + 1
end
local total = 0
for _ = 1, 10 do
  for key, n in pairs(counts) do total = total + #key * n end
end
return total
