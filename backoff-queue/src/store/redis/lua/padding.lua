-- Redis keeps a small hash or sorted set of short texts as a list, in which a batch takes quadratic
-- time. One text past `hash-max-listpack-value` or `zset-max-listpack-value` makes it a real table.
local PADDING = string.rep(' ', 64)

local function cached(make)
  return setmetatable({}, {
    __index = function(cache, number)
      cache[number] = make(number)
      return cache[number]
    end,
  })
end

-- `padded[number]` is a token as `leases` holds it, or a count as `slots` does.
local padded = cached(function(number) return number .. PADDING end)
-- Redis is slow to print a number that it is given as an argument.
local as_text = cached(tostring)

