local t, peak = {}, 0
for i = 1, 20000 do
  t[i] = {i}
  peak = math.max(peak, collectgarbage('count'))
end
return peak > 0
