local Point = {}
Point.__index = Point
function Point.new(x, y) return setmetatable({x = x, y = y}, Point) end
function Point:plus(other) return Point.new(self.x + other.x, self.y + other.y) end
local p, step = Point.new(0, 0), Point.new(1, 2)
for _ = 1, 20000 do p = p:plus(step) end
return p.x + p.y
