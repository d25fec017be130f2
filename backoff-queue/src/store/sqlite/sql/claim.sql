UPDATE jobs SET visible_at = ?2, token = ?3, lost = ?4 WHERE rowid = ?1
