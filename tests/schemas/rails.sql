-- In the style of Rails: unique indexes that are no constraints, and soft deletes.
CREATE TABLE users (
    id bigserial PRIMARY KEY,
    email character varying DEFAULT '' NOT NULL,
    handle character varying,
    role integer DEFAULT 0 NOT NULL CONSTRAINT role_known CHECK (role IN (0, 1, 2, 3, 5, 10)),
    settings jsonb DEFAULT '{}' NOT NULL,
    deleted_at timestamp(6),
    created_at timestamp(6) NOT NULL
);
CREATE UNIQUE INDEX index_users_on_lower_email ON users (lower(email));
CREATE UNIQUE INDEX index_users_on_handle ON users (handle) WHERE deleted_at IS NULL;

CREATE TABLE articles (
    id uuid DEFAULT gen_random_uuid() PRIMARY KEY,
    user_id bigint NOT NULL CONSTRAINT fk_rails_author REFERENCES users,
    editor_id bigint CONSTRAINT fk_rails_editor REFERENCES users ON DELETE SET NULL,
    slug character varying NOT NULL,
    status character varying DEFAULT 'a' NOT NULL,
    tags character varying[] DEFAULT '{}',
    comments_count integer DEFAULT 0 NOT NULL,
    CONSTRAINT edited_when_live CHECK (status <> 'b' OR editor_id IS NOT NULL)
);
CREATE UNIQUE INDEX index_articles_on_user_id_and_slug ON articles (user_id, slug);

CREATE TABLE comments (
    id bigserial PRIMARY KEY,
    article_id uuid NOT NULL CONSTRAINT fk_rails_article REFERENCES articles ON DELETE CASCADE,
    parent_id bigint CONSTRAINT fk_rails_parent REFERENCES comments,
    user_id bigint CONSTRAINT fk_rails_user REFERENCES users ON DELETE RESTRICT,
    body text
);

CREATE TABLE articles_users (
    article_id uuid NOT NULL REFERENCES articles ON DELETE CASCADE,
    user_id bigint NOT NULL REFERENCES users ON DELETE CASCADE
);
CREATE UNIQUE INDEX index_articles_users ON articles_users (article_id, user_id);
