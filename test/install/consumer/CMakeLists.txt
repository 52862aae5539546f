cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES ${LANGUAGE})

find_package(streampool ${WANTED} REQUIRED)

add_executable(shared ${SOURCE})
target_link_libraries(shared PRIVATE streampool::streampool)

add_executable(static ${SOURCE})
target_link_libraries(static PRIVATE streampool::streampool_static)
