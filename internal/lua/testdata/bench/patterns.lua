local text, sum = string.rep('alpha=12, beta_two=345; gamma=6 ', 500), 0
for name, value in text:gmatch('([%a_]+)=(%d+)') do sum = sum + #name + tonumber(value) end
for _ = 1, 1000 do sum = sum + #string.match('bull:mail:1234', '(.*):(%d+)$') end
return sum + #text:gsub('%s+', '_') + #text:gsub('%w+', string.upper)
