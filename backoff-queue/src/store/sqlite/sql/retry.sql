UPDATE jobs SET visible_at = ?4, state = ?5, token = NULL, lost = 0
