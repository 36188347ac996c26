local job = {name = 'mail', attempts = 3, delay = 1.5, tags = {'a', 'b', 'c'}, to = {id = 77, address = 'a@example.org'}}
local size = 0
for _ = 1, 1000 do
  size = size + #cjson.decode(cjson.encode(job)).tags + #cmsgpack.unpack(cmsgpack.pack(job)).tags
end
return size
