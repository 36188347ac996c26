local function counter(step)
  local n = 0
  return function() n = n + step return n end
end
local sum = 0
for i = 1, 10000 do
  local count = counter(i)
  sum = sum + count() + math.floor(count() / 3) + select('#', i, i)
end
return sum
