-- `padded[token]` is a token as `leases` holds it.
--
-- Redis keeps a small hash of short values as a list, in which a batch takes quadratic time.
-- Padding each token past `hash-max-listpack-value` makes the leases a real hash table.
local padded = setmetatable({}, {
  __index = function(cache, token)
    cache[token] = token .. string.rep(' ', 64)
    return cache[token]
  end,
})

