"""Looks up orders through a thin wrapper around sqlite3."""

import itertools
import sqlite3

STEPS = 300
requests = itertools.count()
db = None


class Database:
    def __init__(self):
        self.connection = sqlite3.connect(":memory:")
        self.cursors = []

    def query(self, sql, *params):
        cursor = self.connection.cursor()
        self.cursors.append(cursor)
        return cursor.execute(sql, params)

    def close(self):
        while self.cursors:
            self.cursors.pop().close()
        self.connection.close()


def setup():
    global db
    db = Database()
    db.connection.execute("create table orders (id integer primary key, customer, total)")
    db.connection.executemany("insert into orders values (?, ?, ?)", [(i, i % 20, i * 1.5) for i in range(200)])


def step():
    db.query("select id, total from orders where customer = ?", next(requests) % 20).fetchone()
