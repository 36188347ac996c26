local sum = 0
for i = 1, 200000 do
  if i % 3 == 0 then sum = sum + i * 2 else sum = sum - i / 4 end
end
return sum
