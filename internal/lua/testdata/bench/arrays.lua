local composite, primes = {}, {}
for i = 1, 30000 do composite[i] = false end
for i = 2, 30000 do
  if not composite[i] then
    primes[#primes + 1] = i
    for j = i * 2, 30000, i do composite[j] = true end
  end
end
local sum = 0
for _, p in ipairs(primes) do sum = sum + p end
return sum
