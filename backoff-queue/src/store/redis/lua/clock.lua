-- Lua prints only 14 digits of a number, so a time that is joined to text goes through `digits`.
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]

