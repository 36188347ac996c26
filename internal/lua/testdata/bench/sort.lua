local a, b, x = {}, {}, 1
for i = 1, 4000 do
  x = x * 16807 % 2147483647
  a[i], b[i] = x, x
end
table.sort(a)
table.sort(b, function(p, q) return p > q end)
return a[1] + b[1]
