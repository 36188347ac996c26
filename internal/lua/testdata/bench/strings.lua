local parts = {}
for i = 1, 3000 do table.insert(parts, string.format('%s=%d', string.rep('k', i % 5 + 1), i)) end
local text, sum = table.concat(parts, ';'), 0
for i = 1, #text do
  if text:sub(i, i) == ';' then sum = sum + text:byte(i) end
end
return sum + #text:upper()
