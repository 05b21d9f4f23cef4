# Takes the place of a download, which also begins by emptying its directory.
file(REMOVE_RECURSE "${to}")
file(COPY "${from}/" DESTINATION "${to}")
