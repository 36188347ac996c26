-- For SQLite, MySQL and MariaDB alike. Times are Unix seconds. A UNIQUE that ends
-- in id is an index, in the one form that all three accept here.

CREATE TABLE IF NOT EXISTS users (
	name VARCHAR(20) PRIMARY KEY,
	password_hash VARCHAR(60) NOT NULL
);

CREATE TABLE IF NOT EXISTS shops (
	id BIGINT PRIMARY KEY,
	name VARCHAR(100) NOT NULL,
	about VARCHAR(500) NOT NULL,
	longitude DOUBLE NOT NULL,
	latitude DOUBLE NOT NULL,
	reviews BIGINT NOT NULL DEFAULT 0,
	stars BIGINT NOT NULL DEFAULT 0 -- the sum over its reviews
);

CREATE TABLE IF NOT EXISTS posts (
	id BIGINT PRIMARY KEY,
	shop BIGINT NOT NULL,
	author VARCHAR(20) NOT NULL,
	stars INT NOT NULL,
	body VARCHAR(1000) NOT NULL,
	UNIQUE (shop, id)
);

CREATE TABLE IF NOT EXISTS comments (
	id BIGINT PRIMARY KEY,
	post BIGINT NOT NULL,
	author VARCHAR(20) NOT NULL,
	body VARCHAR(1000) NOT NULL,
	UNIQUE (post, id)
);

CREATE TABLE IF NOT EXISTS coupons (
	id BIGINT PRIMARY KEY,
	title VARCHAR(100) NOT NULL,
	opens BIGINT NOT NULL,
	ends BIGINT NOT NULL,
	total BIGINT NOT NULL,
	stock BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS orders (
	id VARCHAR(64) PRIMARY KEY,
	coupon BIGINT NOT NULL,
	buyer VARCHAR(20) NOT NULL,
	holder VARCHAR(20), -- the buyer, or NULL once cancelled
	UNIQUE (coupon, holder)
);
