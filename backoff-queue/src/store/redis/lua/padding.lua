-- `padded[number]` is a token as `leases` holds it, or a count as `slots` does.
--
-- Redis keeps a small hash of short values as a list, in which a batch takes quadratic time.
-- Padding each value past `hash-max-listpack-value` makes it a real hash table.
local padded = setmetatable({}, {
  __index = function(cache, number)
    cache[number] = number .. string.rep(' ', 64)
    return cache[number]
  end,
})

