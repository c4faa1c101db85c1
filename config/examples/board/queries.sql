-- One query a line, each for `cellsync query`.
SELECT * FROM groups ORDER BY id
SELECT id, name FROM users WHERE login = 'jane'
SELECT login, name FROM users WHERE name LIKE '김%' ORDER BY name
SELECT login FROM users WHERE email BETWEEN 'a' AND 'n' ORDER BY email DESC
SELECT login FROM users WHERE 2 = ANY (groups) AND active ORDER BY login
SELECT id, title, written_at FROM post ORDER BY written_at DESC, id DESC LIMIT 2
SELECT title FROM post WHERE author_id = 1 ORDER BY written_at DESC LIMIT 10 OFFSET 1
SELECT p.* FROM post p JOIN tag t ON t.post_id = p.id WHERE t.tag = '서울' ORDER BY p.id DESC
SELECT p.title FROM post p, tag t WHERE t.post_id = p.id AND t.tag = 'travel'
SELECT count(*) FROM tag WHERE tag = '여행'
SELECT count(*), sum(views) FROM post WHERE author_id = 1
